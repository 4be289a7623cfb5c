#!/bin/sh
# The accounts and QOS of the test cluster.
sacctmgr -i add cluster testcluster
sacctmgr -i add qos high Priority=10
sacctmgr -i add account physics,biology QOS=normal,high
sacctmgr -i add user alice Account=physics,biology DefaultAccount=physics
sacctmgr -i add user bob Account=biology
