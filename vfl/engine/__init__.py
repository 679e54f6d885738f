"""Where a party's heavy work runs: in its own process, or on its Dask cluster."""
