"""The pass and the daemon: observe within the quota, plan, act, record."""
