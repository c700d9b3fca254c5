DROP TABLE losses, unplaced_subscriptions;
ALTER TABLE unrecovered DROP retention_seconds;
ALTER TABLE continuity DROP stopped_at, DROP silent_since, DROP suspected, DROP surveyed_for, DROP leader,
    DROP topics, DROP partitions, DROP subscriptions, DROP messages, DROP namespaces, DROP spared, DROP topic_names;
