"""Moves tables from a database to ClickHouse with apitap. The arguments are its mode and the tables."""

import os
import sys

import apitap

mode, *tables = sys.argv[1:]
if len(tables) == 1:
    apitap.transfer(os.environ["SOURCE"], os.environ["DESTINATION"], table=tables[0], mode=mode)
else:
    apitap.transfer(os.environ["SOURCE"], os.environ["DESTINATION"], tables=tables, mode=mode)
