"""Computing stages, in this process or on Dask workers: resources, jobs and progress."""
