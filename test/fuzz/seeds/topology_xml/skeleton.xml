<system version='1' name="a &amp; b">
  <cpu numaid="-1">
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pcilink target="ffff:ff:02.0"/>
      <pci busid="000A:00:00.0" fpga="1"/>
      <pci busid="000b:00:00.0"><gpu><nvlink target="x" tclass="0x068000"/><c2c/></gpu></pci>
    </pci>
    <nic><net name="eth0"/></nic>
    <unknown><pci/></unknown>
  </cpu>
</system>
