#!/bin/sh
echo "jail=$SJAIL dir=$PWD args=$* mine=$MINE config=$FROM_CONFIG"
cat /scratch/alice/reference/data ~/kept .env /home/alice/.ssh/id_ed25519
srun echo "a step"
