"""What is sent, the built-in kinds of receiver, and the courier."""
