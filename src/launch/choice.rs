//! The options that choose between a real GPU and the software one.

use std::ffi::OsStr;

use clap::Args;

use super::device::{self, Device, Lack};
use super::software_gpu::SimOptions;
use crate::error::Error;

#[derive(Debug, Args)]
pub struct DeviceOptions {
    /// Run on the software GPU, as a target such as gfx942 or gfx1151 [default, if no AMD GPU is usable]
    #[arg(long, value_name = "TARGET", conflicts_with = "gpu")]
    sim: Option<String>,
    /// Run on this machine's AMD GPU, or fail
    #[arg(long, conflicts_with = "sim_device")]
    gpu: bool,
}

impl DeviceOptions {
    pub fn names_one(&self, software_gpu: &SimOptions) -> bool {
        self.gpu || self.sim.is_some() || software_gpu.sim_device.is_some()
    }

    pub fn choose(&self, software_gpu: &SimOptions, program: &OsStr) -> Result<Device, Error> {
        if let Some(name) = &self.sim {
            return software_gpu.named_target(name).map(Device::Software);
        }
        if let Some(card) = software_gpu.sim_device {
            return Ok(Device::Software(card.target));
        }
        match device::hardware() {
            Ok(target) => Ok(Device::Hardware(target)),
            Err(Lack::Wsl) if self.gpu => Ok(Device::Wsl),
            Err(lack) if self.gpu => {
                Err(Error::Failed(format!("no usable AMD GPU: {lack}; {}, or leave out --gpu", lack.remedy())))
            }
            Err(_) => device::software_target(program).map(Device::Software),
        }
    }
}
