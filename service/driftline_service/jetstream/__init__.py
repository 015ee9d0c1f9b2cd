"""The job store that many nodes share, on NATS JetStream."""
