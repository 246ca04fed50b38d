<!---- Two levels of one switch ---->
<system version="2">
  <cpu numaid="1" affinity="00ff,00000000">
    <pci busid="0000:10:00.0" vendor="0x1000" device="0xc010" subsystem_vendor="0x1000" subsystem_device="0xa000">
      <pci busid="0000:12:00.0" vendor="0x1000" device="0xc010" subsystem_vendor="0x1000" subsystem_device="0xa000">
        <pci busid="0000:14:00.0" class="0x120000" vendor="0x8086" link_speed="8 GT/s" link_width="8"/>
        <pci busid="0000:15:00.0"><gpu><xgmi target="0000:16:00.0" count="2"/></gpu></pci>
      </pci>
      <pci busid="0000:16:00.0"><gpu><xgmi target="0000:15:00.0" count="2"/></gpu></pci>
      <pci busid="0000:17:00.0"><nic><net name="mlx5_0"/></nic></pci>
    </pci>
  </cpu>
</system>
