"""The additive part of BFV (Brakerski, 2012; Fan and Vercauteren, 2012), on the native core."""
