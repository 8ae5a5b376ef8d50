"""Talking to Kafka with aiokafka alone: connections, topics, and sending results."""
