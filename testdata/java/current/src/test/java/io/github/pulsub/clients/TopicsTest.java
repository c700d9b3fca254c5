package io.github.pulsub.clients;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.admin.PulsarAdminException.ConflictException;
import org.apache.pulsar.client.admin.PulsarAdminException.NotAuthorizedException;
import org.apache.pulsar.client.admin.PulsarAdminException.NotFoundException;
import org.apache.pulsar.client.admin.PulsarAdminException.PreconditionFailedException;
import org.apache.pulsar.client.admin.Topics;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.common.policies.data.PartitionedTopicInternalStats;
import org.apache.pulsar.common.policies.data.PartitionedTopicStats;
import org.apache.pulsar.common.policies.data.PersistentTopicInternalStats;
import org.apache.pulsar.common.policies.data.TopicStats;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Topics, subscriptions and statistics through the 4.0 client, which picks routes by name. */
class TopicsTest extends AdminFixture {
  enum Names {
    V1,
    V2
  }

  private final Topics topics = admin.topics();
  private String namespace;

  /** Creates the test's namespace, and returns the name of a topic to create in it. */
  private String topicIn(Names names) throws PulsarAdminException {
    namespace = tenant + (names == Names.V1 ? "/" + Server.CLUSTER : "") + "/shop";
    admin.namespaces().createNamespace(namespace);
    return "persistent://" + namespace + "/orders";
  }

  @ParameterizedTest
  @EnumSource
  void partitionedTopicLifecycle(Names names) throws Exception {
    String topic = topicIn(names);
    topics.createPartitionedTopic(topic, 2);
    assertThrows(ConflictException.class, () -> topics.createPartitionedTopic(topic, 2));
    assertEquals(2, topics.getPartitionedTopicMetadata(topic).partitions);
    assertEquals(List.of(topic), topics.getPartitionedTopicList(namespace));

    topics.createSubscription(topic, "billing", MessageId.latest);
    topics.updatePartitionedTopic(topic, 4);
    assertEquals(4, topics.getPartitionedTopicMetadata(topic).partitions);
    assertTrue(topics.getList(namespace).containsAll(Server.partitions(topic, 4)));
    assertEquals(List.of("billing"), topics.getSubscriptions(topic + "-partition-3"));

    PulsarAdminException shrink =
        assertThrows(PulsarAdminException.class, () -> topics.updatePartitionedTopic(topic, 3));
    assertEquals(names == Names.V1 && !Server.IS_PULSAR ? 409 : 422, shrink.getStatusCode());

    topics.deletePartitionedTopic(topic);
    assertEquals(List.of(), topics.getPartitionedTopicList(namespace));
    assertThrows(NotFoundException.class, () -> topics.getPartitionedTopicMetadata(topic));
    assertThrows(NotFoundException.class, () -> topics.deletePartitionedTopic(topic));
  }

  @ParameterizedTest
  @EnumSource
  void plainTopicLifecycle(Names names) throws Exception {
    String topic = topicIn(names);
    topics.createNonPartitionedTopic(topic);
    assertEquals(0, topics.getPartitionedTopicMetadata(topic).partitions);
    assertTrue(topics.getList(namespace).contains(topic));
    assertThrows(ConflictException.class, () -> topics.updatePartitionedTopic(topic, 2));
    assertThrows(NotFoundException.class, () -> topics.getPartitionedStats(topic, true));

    topics.delete(topic);
    NotFoundException gone = assertThrows(NotFoundException.class, () -> topics.getStats(topic));
    assertEquals("Topic " + topic + " not found", gone.getHttpError());
  }

  @ParameterizedTest
  @EnumSource
  void oddNamesSurviveTheClientsEncoding(Names names) throws Exception {
    String topic = topicIn(names) + " a+b:c%d é";
    String subscription = "a b/c+d%e";
    topics.createPartitionedTopic(topic, 1);
    topics.createSubscription(topic, subscription, MessageId.earliest);
    assertEquals(List.of(topic), topics.getPartitionedTopicList(namespace));
    assertEquals(List.of(subscription), topics.getSubscriptions(topic));
  }

  @ParameterizedTest
  @EnumSource
  void subscriptionsStartAtEarliestOrLatest(Names names) throws Throwable {
    String topic = topicIn(names);
    topics.createNonPartitionedTopic(topic);
    topics.createSubscription(topic, "before", MessageId.latest);
    final int published = Server.publish(topic, 3);
    topics.createSubscription(topic, "earliest", MessageId.earliest);
    topics.createSubscription(topic, "latest", MessageId.latest);
    assertThrows(
        ConflictException.class,
        () -> topics.createSubscription(topic, "latest", MessageId.latest));
    Server.eventually(
        () -> {
          TopicStats stats = topics.getStats(topic, true);
          assertEquals(published, stats.getSubscriptions().get("before").getMsgBacklog());
          assertEquals(published, stats.getSubscriptions().get("earliest").getMsgBacklog());
          assertEquals(0, stats.getSubscriptions().get("latest").getMsgBacklog());
        });

    topics.deleteSubscription(topic, "latest");
    assertEquals(Set.of("before", "earliest"), Set.copyOf(topics.getSubscriptions(topic)));
    assertThrows(NotFoundException.class, () -> topics.deleteSubscription(topic, "latest"));
  }

  @ParameterizedTest
  @EnumSource
  void statisticsShowWhatWasPublished(Names names) throws Throwable {
    String topic = topicIn(names);
    topics.createPartitionedTopic(topic, 2);
    topics.createSubscription(topic, "billing", MessageId.earliest);
    int published = Server.publish(topic, 6);

    Server.eventually(() -> assertStats(topic, published));
    Server.eventually(() -> assertInternalStats(topic, published));
    assertEquals(Map.of(), topics.getPartitionedStats(topic, false).getPartitions());
  }

  private void assertStats(String topic, int published) throws PulsarAdminException {
    PartitionedTopicStats stats = topics.getPartitionedStats(topic, true);
    assertEquals(2, stats.getMetadata().partitions);
    assertEquals(Server.partitions(topic, 2), stats.getPartitions().keySet());
    assertEquals(published, stats.getSubscriptions().get("billing").getMsgBacklog());
    assertEquals(List.of(), stats.getSubscriptions().get("billing").getConsumers());
    assertEquals(Server.IS_PULSAR ? 0 : published, stats.getMsgInCounter());
    assertTrue(stats.getStorageSize() >= (long) published * "hello".length());
    assertEquals(
        stats.getStorageSize(),
        stats.getPartitions().values().stream().mapToLong(TopicStats::getStorageSize).sum());
  }

  private void assertInternalStats(String topic, int published) throws PulsarAdminException {
    PartitionedTopicInternalStats all = topics.getPartitionedInternalStats(topic);
    assertEquals(Server.partitions(topic, 2), all.partitions.keySet());
    assertEquals(
        published, all.partitions.values().stream().mapToLong(p -> p.numberOfEntries).sum());

    PersistentTopicInternalStats first = topics.getInternalStats(topic + "-partition-0");
    long ledger = first.ledgers.get(first.ledgers.size() - 1).ledgerId;
    assertEquals(published / 2, first.entriesAddedCounter);
    assertEquals(ledger + ":" + (published / 2 - 1), first.lastConfirmedEntry);
    assertTrue(first.cursors.get("billing").markDeletePosition.endsWith(":-1"));
    assertEquals("[]", first.cursors.get("billing").individuallyDeletedMessages);
  }

  @Test
  void propertiesGivenAtCreationAreReadBack() throws Exception {
    String topic = topicIn(Names.V2);
    topics.createPartitionedTopic(topic, 2, Map.of("owner", "shop"));
    assertEquals(Map.of("owner", "shop"), topics.getPartitionedTopicMetadata(topic).properties);
  }

  @Test
  void v2RoutesTellKindsOfTopicApart() throws Exception {
    String topic = topicIn(Names.V2);
    topics.createPartitionedTopic(topic, 2);
    assertThrows(ConflictException.class, () -> topics.delete(topic));
    assertThrows(NotFoundException.class, () -> topics.getStats(topic));
    assertThrows(
        PreconditionFailedException.class,
        () -> topics.createPartitionedTopic(topic + "-partition-5", 2));
    assertThrows(
        NotFoundException.class, () -> topics.createPartitionedTopic(tenant + "/nowhere/t", 2));
  }

  @Test
  void globalTopicGrowsOnlyOnPulsar() throws Exception {
    String topic = "persistent://" + tenant + "/global/shop/orders";
    admin.namespaces().createNamespace(tenant + "/global/shop", Set.of(Server.CLUSTER));
    topics.createPartitionedTopic(topic, 2);
    if (Server.IS_PULSAR) {
      topics.updatePartitionedTopic(topic, 3);
    } else {
      assertThrows(NotAuthorizedException.class, () -> topics.updatePartitionedTopic(topic, 3));
    }
    assertEquals(Server.IS_PULSAR ? 3 : 2, topics.getPartitionedTopicMetadata(topic).partitions);
  }
}
