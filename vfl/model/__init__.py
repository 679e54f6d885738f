"""What a party stores, and what is said about a model: points, reasons and credit."""
