"""What people and monitoring are told: status, history, plans, alerts and metrics."""
