import signal

# Unmount and stop Spark after a time-out, as after Ctrl-C.
signal.signal(signal.SIGTERM, signal.default_int_handler)
