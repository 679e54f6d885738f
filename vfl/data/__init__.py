"""A party's own data: rows, columns, the target, bins and histograms."""
