module counter #(parameter WIDTH = 4) (
    input                  clk,
    input                  reset,
    input                  enable,
    output reg [WIDTH-1:0] count
);
    always @(posedge clk)
        if (reset) count <= 0;
        else if (enable) count <= count + 1;
endmodule
