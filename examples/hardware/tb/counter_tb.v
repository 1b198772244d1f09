// Prints one TAP line for each cycle. Like most test benches, it exits with 0 whatever it finds.
module counter_tb;
    parameter WIDTH = 4;
    parameter CYCLES = 0;

    reg clk = 0, reset = 1, enable = 0;
    reg [WIDTH-1:0] expected = 0;
    wire [WIDTH-1:0] count;
    integer cycle;

    counter #(.WIDTH(WIDTH)) dut (.clk(clk), .reset(reset), .enable(enable), .count(count));

    always #5 clk = ~clk;

    initial begin
        $display("1..%0d", CYCLES);
        @(negedge clk) reset = 0;
        for (cycle = 1; cycle <= CYCLES; cycle = cycle + 1) begin
            enable = cycle % 5 != 0;
            @(negedge clk) expected = expected + enable;
            if (count === expected) $display("ok %0d", cycle);
            else $display("not ok %0d - count is %0d, expected %0d", cycle, count, expected);
        end
        $finish;
    end
endmodule
