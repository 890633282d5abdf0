"""What the lobby and the transport agree on about connections."""

#: Open connections that pass from one to the other: each descriptor with its deadline.
Connections = dict[int, float]

#: To send a whole request, or to take a whole reply. A client that sends or reads slowly gets no more time.
TRANSFER_SECONDS = 20.0
IDLE_SECONDS = 75.0
#: For the client to close, once it has its last reply.
LINGER_SECONDS = 2.0
