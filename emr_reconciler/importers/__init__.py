"""Turns clusters, RunJobFlow requests and mrjob.conf files into manifests."""
