package io.github.pulsub.clients;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Set;
import org.apache.pulsar.client.admin.Clusters;
import org.apache.pulsar.client.admin.Namespaces;
import org.apache.pulsar.client.admin.PulsarAdminException.ConflictException;
import org.apache.pulsar.client.admin.PulsarAdminException.NotAuthorizedException;
import org.apache.pulsar.client.admin.PulsarAdminException.NotFoundException;
import org.apache.pulsar.client.admin.PulsarAdminException.PreconditionFailedException;
import org.apache.pulsar.common.naming.TopicVersion;
import org.apache.pulsar.common.policies.data.ClusterData;
import org.apache.pulsar.common.policies.data.Policies;
import org.apache.pulsar.common.policies.data.TenantInfo;
import org.junit.jupiter.api.Test;

/** Brokers, clusters, tenants and namespaces through the 4.0 client. */
class TenancyTest extends AdminFixture {
  private final Namespaces namespaces = admin.namespaces();

  @Test
  void brokerIsHealthyAndHasVersion() throws Exception {
    assertDoesNotThrow(() -> admin.brokers().healthcheck(TopicVersion.V2));
    String version = admin.brokers().getVersion();
    assertTrue(version.matches("\\d+\\.\\d+\\.\\d+.*"), version);
  }

  @Test
  void clusterLifecycle() throws Exception {
    Clusters clusters = admin.clusters();
    String name = Server.unique("west");
    ClusterData data = ClusterData.builder().serviceUrl(Server.URL).build();
    clusters.createCluster(name, data);
    assertThrows(ConflictException.class, () -> clusters.createCluster(name, data));
    assertEquals(Server.URL, clusters.getCluster(name).getServiceUrl());
    assertTrue(clusters.getClusters().containsAll(List.of(Server.CLUSTER, name)));

    clusters.deleteCluster(name);
    assertThrows(NotFoundException.class, () -> clusters.getCluster(name));
  }

  @Test
  void tenantLifecycle() throws Exception {
    assertEquals(TENANT_INFO, admin.tenants().getTenantInfo(tenant));
    assertTrue(admin.tenants().getTenants().contains(tenant));
    assertThrows(ConflictException.class, () -> admin.tenants().createTenant(tenant, TENANT_INFO));

    admin.tenants().deleteTenant(tenant);
    assertFalse(admin.tenants().getTenants().contains(tenant));
    assertThrows(NotFoundException.class, () -> admin.tenants().getTenantInfo(tenant));

    TenantInfo lost = TenantInfo.builder().allowedClusters(Set.of("nowhere")).build();
    assertThrows(
        PreconditionFailedException.class, () -> admin.tenants().createTenant(tenant, lost));
  }

  @Test
  void everyWayToCreateV2Namespace() throws Exception {
    namespaces.createNamespace(tenant + "/bare");
    namespaces.createNamespace(tenant + "/clusters", Set.of(Server.CLUSTER));
    namespaces.createNamespace(tenant + "/bundles", 8);
    namespaces.createNamespace(tenant + "/policies", new Policies());

    List<String> created = namespaces.getNamespaces(tenant);
    assertEquals(4, created.size(), created.toString());
    for (String namespace : created) {
      assertEquals(Set.of(Server.CLUSTER), namespaces.getPolicies(namespace).replication_clusters);
    }
    assertEquals(8, namespaces.getPolicies(tenant + "/bundles").bundles.getNumBundles());
  }

  @Test
  void everyWayToCreateV1Namespace() throws Exception {
    String local = tenant + "/" + Server.CLUSTER;
    String global = tenant + "/global/shop";
    namespaces.createNamespace(local + "/bare");
    namespaces.createNamespace(local + "/bundles", 8);
    namespaces.createNamespace(global, Set.of(Server.CLUSTER));

    assertEquals(
        Set.of(local + "/bare", local + "/bundles", global),
        Set.copyOf(namespaces.getNamespaces(tenant)));
    assertEquals(8, namespaces.getPolicies(local + "/bundles").bundles.getNumBundles());
    assertEquals(List.of(Server.CLUSTER), namespaces.getNamespaceReplicationClusters(global));
    assertThrows(
        NotAuthorizedException.class, () -> namespaces.createNamespace(tenant + "/nowhere/shop"));
  }

  @Test
  void onlyWhatIsEmptyCanBeDeleted() throws Exception {
    String namespace = tenant + "/shop";
    namespaces.createNamespace(namespace);
    admin.topics().createPartitionedTopic(namespace + "/orders", 1);
    assertThrows(ConflictException.class, () -> namespaces.createNamespace(namespace));
    assertThrows(ConflictException.class, () -> namespaces.deleteNamespace(namespace));
    assertThrows(ConflictException.class, () -> admin.tenants().deleteTenant(tenant));

    admin.topics().deletePartitionedTopic(namespace + "/orders");
    namespaces.deleteNamespace(namespace);
    assertThrows(NotFoundException.class, () -> namespaces.getPolicies(namespace));
    admin.tenants().deleteTenant(tenant);
  }
}
