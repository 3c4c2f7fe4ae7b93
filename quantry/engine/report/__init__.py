"""Building a job's report from what was decided and measured."""
