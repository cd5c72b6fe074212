"""The pure state machine that decides what runs where, and what follows a failure."""
