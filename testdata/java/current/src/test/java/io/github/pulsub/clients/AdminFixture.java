package io.github.pulsub.clients;

import java.util.Set;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.common.policies.data.TenantInfo;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;

/** Gives each test the admin client and a tenant of its own. */
abstract class AdminFixture {
  static final TenantInfo TENANT_INFO =
      TenantInfo.builder()
          .adminRoles(Set.of("ops"))
          .allowedClusters(Set.of(Server.CLUSTER))
          .build();

  static PulsarAdmin admin;

  final String tenant = Server.unique("java");

  @BeforeAll
  static void connect() throws Exception {
    admin = PulsarAdmin.builder().serviceHttpUrl(Server.URL).build();
  }

  @AfterAll
  static void disconnect() {
    admin.close();
  }

  @BeforeEach
  void createTenant() throws Exception {
    admin.tenants().createTenant(tenant, TENANT_INFO);
  }
}
