#!/usr/bin/env python3
from atacunmix import cli

cli.run("validate-external")
