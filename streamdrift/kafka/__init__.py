"""Everything that talks to Kafka, all of it through confluent-kafka."""
