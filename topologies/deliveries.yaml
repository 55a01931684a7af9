# A regression model of delivery times, whose true times arrive later on a topic of their own.
name: deliveries
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
input:
  topic: deliveries.estimates
  task: regression
  timestamp: ordered_at
  id: order
  numeric: [distance_km, items]
  categorical: [vehicle]
  prediction: estimated_minutes
  unit: min
labels:
  topic: deliveries.arrivals
  label: minutes
  within: 1h
window:
  every: 2s # Short, so that the sample's story takes seconds.
  idle: 2s
