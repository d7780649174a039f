"""What the benchmarks share: the workload, the pipelines, their processes, and the statistics."""
