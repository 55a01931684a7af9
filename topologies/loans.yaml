name: loans
kafka:
  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}
input:
  topic: loans.features
  timestamp: timestamp
  numeric: [age, income, loan_amount, debt_ratio, credit_score]
  categorical: [region, purpose]
  score: y_pred_proba
  prediction: y_pred
  label: y_true
window:
  every: 1s # Short, so that the sample's story takes seconds.
