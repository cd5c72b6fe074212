"""How a job's code, modules and files travel to the workers."""
