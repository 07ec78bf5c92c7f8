"""The entry for spark-submit: the arguments of `interests stream`, or `backfill` or `rebuild` with theirs."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # The packages beside this folder, not its modules.
    from interests.cli import main

    main(sys.argv[1:] if sys.argv[1:2] in (["stream"], ["backfill"], ["rebuild"]) else ["stream", *sys.argv[1:]])
