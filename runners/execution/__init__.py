"""Computing stages, in this process or on workers: resources, jobs and progress."""
