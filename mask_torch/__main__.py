import sys

from mask_torch.cli import main

if __name__ == "__main__":
    sys.exit(main())
