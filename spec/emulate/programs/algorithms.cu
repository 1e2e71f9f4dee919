// Thrust, and so CUB, as a program uses them.
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

int main() {
    std::vector<int> values(20000);
    for (size_t i = 0; i < values.size(); i++) {
        values[i] = i * 7919 % 1000;
    }
    thrust::device_vector<int> x(values.begin(), values.end());
    thrust::sort(x.begin(), x.end());
    thrust::inclusive_scan(x.begin(), x.end(), x.begin());
    return !(x[19] == 0 && x[20] == 1 && x.back() == 20 * 499500);
}
