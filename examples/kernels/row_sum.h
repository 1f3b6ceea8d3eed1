// The sum of each row of a rows x cols matrix, with or without taking absolute values on the way.
#pragma once

#include "tiles.h"

template <bool ABSOLUTE>
__aicore__ inline void SumRows(__gm__ float* x, __gm__ float* y, uint32_t rows, uint32_t cols)
{
    AscendC::GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer(x, static_cast<uint64_t>(rows) * cols);
    yGm.SetGlobalBuffer(y, rows);

    AscendC::TPipe pipe;
    tiles::Input input;
    tiles::Output output;
    AscendC::TBuf<AscendC::TPosition::VECCALC> partialBuffer, scratchBuffer;
    pipe.InitBuffer(input, tiles::BUFFERS, tiles::BYTES);
    pipe.InitBuffer(output, tiles::BUFFERS, 32);
    pipe.InitBuffer(partialBuffer, 32);
    pipe.InitBuffer(scratchBuffer, tiles::BYTES);
    AscendC::LocalTensor<float> partial = partialBuffer.Get<float>();
    AscendC::LocalTensor<float> scratch = scratchBuffer.Get<float>();

    tiles::Share share(rows);
    for (uint64_t row = share.begin; row < share.end; ++row) {
        AscendC::LocalTensor<float> sum = output.AllocTensor<float>();
        AscendC::Duplicate(sum, 0.0f, 1);
        for (uint64_t col = 0; col < cols; col += tiles::LENGTH) {
            uint32_t count = tiles::Smaller(cols - col, tiles::LENGTH);
            AscendC::LocalTensor<float> tile = tiles::Load(input, xGm[row * cols + col], count);
            if constexpr (ABSOLUTE) {
                AscendC::Abs(tile, tile, count);
            }
            AscendC::PipeBarrier<PIPE_V>();
            AscendC::ReduceSum(partial, tile, scratch, count);
            AscendC::PipeBarrier<PIPE_ALL>();
            AscendC::Add(sum, sum, partial, 1);
            input.FreeTensor(tile);
        }
        tiles::Store(output, yGm[row], sum, 1);
    }
}
