package io.github.pulsub.clients;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Set;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.admin.PulsarAdminException.ConflictException;
import org.apache.pulsar.client.admin.PulsarAdminException.NotFoundException;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.common.policies.data.ClusterData;
import org.apache.pulsar.common.policies.data.PartitionedTopicStats;
import org.apache.pulsar.common.policies.data.PersistentTopicInternalStats;
import org.apache.pulsar.common.policies.data.TenantInfo;
import org.apache.pulsar.common.policies.data.TopicStats;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/**
 * The Java examples of Pulsar 1.x's page on partitioned topics, through 2.3.2: the last client to
 * have {@code persistentTopics()}.
 */
@SuppressWarnings("deprecation")
class PersistentTopicsTest {
  private static PulsarAdmin admin;

  private final String property = Server.unique("my-property");

  @BeforeAll
  static void connect() throws Exception {
    admin = PulsarAdmin.builder().serviceHttpUrl(Server.URL).build();
  }

  @AfterAll
  static void disconnect() {
    admin.close();
  }

  @Test
  void examplesWithV1Names() throws Throwable {
    // The examples create no property, cluster or namespace, and on pulsub they need not.
    String namespace = property + (Server.IS_PULSAR ? "/standalone" : "/my-cluster") + "/my-ns";
    if (Server.IS_PULSAR) {
      createProperty();
      admin.namespaces().createNamespace(namespace);
    }
    String topic = createAndGrow(namespace);
    final int published = publishAndAwaitStats(topic);

    if (Server.IS_PULSAR) {
      assertThrows(NotFoundException.class, () -> admin.persistentTopics().getStats(topic));
      assertThrows(NotFoundException.class, () -> admin.persistentTopics().getInternalStats(topic));
      assertThrows(NotFoundException.class, () -> admin.persistentTopics().delete(topic));
      admin.persistentTopics().deletePartitionedTopic(topic);
    } else {
      assertThrows(
          ConflictException.class, () -> admin.persistentTopics().updatePartitionedTopic(topic, 8));
      Server.eventually(() -> assertStats(topic, published));
      admin.persistentTopics().delete(topic);
    }
    assertDeleted(namespace, topic);
  }

  @Test
  void examplesWithTheThreePartNameAsPrinted() throws Throwable {
    String namespace = property + "/my-cluster-my-namespace";
    createProperty();
    admin.namespaces().createNamespace(namespace);
    String topic = createAndGrow(namespace);
    final int published = publishAndAwaitStats(topic);

    // This is a v2 name, so these three calls want a partition's name.
    assertThrows(NotFoundException.class, () -> admin.persistentTopics().getStats(topic));
    assertThrows(NotFoundException.class, () -> admin.persistentTopics().getInternalStats(topic));
    assertThrows(ConflictException.class, () -> admin.persistentTopics().delete(topic));
    Server.eventually(() -> assertStats(topic + "-partition-7", published / 8));
    admin.persistentTopics().deletePartitionedTopic(topic);
    assertDeleted(namespace, topic);
  }

  @Test
  void clustersAndNamespacesAreCreatedAndReadBack() throws Exception {
    String cluster = Server.unique("west");
    admin.clusters().createCluster(cluster, new ClusterData(Server.URL));
    assertEquals(Server.URL, admin.clusters().getCluster(cluster).getServiceUrl());
    admin.clusters().deleteCluster(cluster);

    createProperty();
    assertEquals(Set.of("ops"), admin.tenants().getTenantInfo(property).getAdminRoles());
    for (String namespace : List.of(property + "/shop", property + "/global/shop")) {
      admin.namespaces().createNamespace(namespace, Set.of(Server.CLUSTER));
      assertEquals(
          Set.of(Server.CLUSTER), admin.namespaces().getPolicies(namespace).replication_clusters);
    }
    for (String namespace : List.of(property + "/split", property + "/standalone/split")) {
      admin.namespaces().createNamespace(namespace, 8);
      assertEquals(8, admin.namespaces().getPolicies(namespace).bundles.numBundles);
    }
  }

  private void createProperty() throws PulsarAdminException {
    admin.tenants().createTenant(property, new TenantInfo(Set.of("ops"), Set.of(Server.CLUSTER)));
  }

  private static String createAndGrow(String namespace) throws PulsarAdminException {
    String topic = "persistent://" + namespace + "/my-topic";
    admin.persistentTopics().createPartitionedTopic(topic, 4);
    assertEquals(4, admin.persistentTopics().getPartitionedTopicMetadata(topic).partitions);
    assertThrows(
        ConflictException.class, () -> admin.persistentTopics().createPartitionedTopic(topic, 4));

    admin.persistentTopics().updatePartitionedTopic(topic, 8);
    assertEquals(8, admin.persistentTopics().getPartitionedTopicMetadata(topic).partitions);
    assertTrue(
        admin.persistentTopics().getList(namespace).containsAll(Server.partitions(topic, 8)));
    return topic;
  }

  private static int publishAndAwaitStats(String topic) throws Throwable {
    admin.persistentTopics().createSubscription(topic, "my-subscription", MessageId.earliest);
    int published = Server.publish(topic, 16);
    Server.eventually(
        () -> {
          PartitionedTopicStats stats = admin.persistentTopics().getPartitionedStats(topic, true);
          assertEquals(Server.partitions(topic, 8), stats.partitions.keySet());
          assertEquals(published, stats.subscriptions.get("my-subscription").msgBacklog);
        });
    return published;
  }

  private static void assertStats(String topic, int messages) throws PulsarAdminException {
    TopicStats stats = admin.persistentTopics().getStats(topic);
    assertEquals(messages, stats.subscriptions.get("my-subscription").msgBacklog);
    assertTrue(stats.storageSize > 0);

    PersistentTopicInternalStats internal = admin.persistentTopics().getInternalStats(topic);
    assertEquals(messages, internal.entriesAddedCounter);
    assertEquals(messages, internal.numberOfEntries);
    assertEquals(Set.of("my-subscription"), internal.cursors.keySet());
  }

  private static void assertDeleted(String namespace, String topic) throws PulsarAdminException {
    assertEquals(List.of(), admin.persistentTopics().getPartitionedTopicList(namespace));
    assertThrows(
        NotFoundException.class, () -> admin.persistentTopics().getPartitionedTopicMetadata(topic));
  }
}
