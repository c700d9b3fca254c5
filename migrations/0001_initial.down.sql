DROP FUNCTION replica_is_live;
DROP TABLE tombstones, intents, leases, replicas, producer_sequences, segments, ledgers, parked_messages, subscriptions, partitions,
    topics, namespaces, tenants, clusters, catalog_changes, catalog_version, installation;
DROP FUNCTION refuse_fewer_partitions;
