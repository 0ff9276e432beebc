import gc
import json
import sys

gc.disable()  # Imports leave no garbage. It is turned on again once the project is loaded.

from stepwire_server.executor.process import main  # noqa: E402
from stepwire_server.executor.protocol import Launch  # noqa: E402

main(Launch(*json.loads(sys.argv[1])))
