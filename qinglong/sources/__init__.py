"""Where tasks come from. Each source makes a plan, and one merge stores it."""
