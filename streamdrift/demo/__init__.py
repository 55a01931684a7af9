"""The whole product on a made-up stream of credit applications."""
