"""Reports on attempts: `tally` counts them as they stream by, `summary` makes figures of that, `page` draws them."""
