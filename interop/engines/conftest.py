import os
import signal

os.environ["POLARS_ICEBERG_PLANNER"] = "pyiceberg"  # its default, which otherwise warns

# Unmount and stop Spark after a time-out, as after Ctrl-C.
signal.signal(signal.SIGTERM, signal.default_int_handler)
