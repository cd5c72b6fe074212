"""What the tests share: recordings, servers and clusters."""
