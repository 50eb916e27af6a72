#pragma once

// Each function measures one thing and prints it as Markdown.

namespace hads::bench {

void borrowSection();
void selectorsSection();
void nodesSection();
void querySection();
void rowsSection();
void contentionSection();
void idleSection();
void streamSection();
void bytesSection();
void batchSection();
void copySection();
void zookeeperSection();

}  // namespace hads::bench
