"""`vfl serve`: scores over HTTP, from tables that the hosts have sealed."""
