"""The `halo_mass` kind. Its physics is plain functions on arrays; `stages` joins them to the pipeline."""
