#!/usr/bin/env node
// Stands in for gcloud or bq, whichever it is linked as. The stand-in for Google does the work.
import { basename } from 'node:path';

const [, program, ...args] = process.argv;
const body = JSON.stringify([basename(program), ...args]);
const response = await fetch(`${process.env.GOOGLE_STAND_IN}/command`, { method: 'POST', body });
const answer = await response.json();
if (response.ok) console.log(answer);
else console.error(`ERROR: ${answer.error.message}`);
process.exitCode = response.ok ? 0 : 1;
