# A second opinion on the same topic: two features, longer windows, and a limit of our own.
name: incomes
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
input:
  topic: loans.features
  timestamp: timestamp
  numeric: [age, income]
window:
  every: 2s
thresholds:
  limits:
    - {metric: psi, feature: income, above: 0.2}
