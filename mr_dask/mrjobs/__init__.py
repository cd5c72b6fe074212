"""Runs the jobs that were written for mrjob, which only they import."""
