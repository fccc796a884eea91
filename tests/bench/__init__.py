"""The benchmark: Smelt beside its peers on real models. Run it with `./dev bench`."""
