"""Faust apps to copy. With a broker on localhost:9092, or at $KAFKA_BOOTSTRAP:

python -m topologies.sample               fits the references, then sends events until Ctrl-C
faust -A topologies.NAME worker -l info   in a second terminal

`deliveries` is regression with late labels. Its events come from `topologies.deliveries_sample`.
"""
