"""The stages of `halo_mass`, one module each, so that an edit reruns only what it touches."""
