#!/bin/sh
# Compiles and simulates the counter with the parameters in out/spec.json.
set -e
field() { sed -n "s/.*\"$1\": *\([0-9]*\).*/\1/p" out/spec.json; }
iverilog -o out/counter.vvp -P counter_tb.WIDTH="$(field width)" -P counter_tb.CYCLES="$(field cycles)" rtl/counter.v tb/counter_tb.v
vvp -n out/counter.vvp > out/sim.log
cat out/sim.log
